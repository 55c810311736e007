"""What the machine is and has: cores, memory, devices, sensors, files, processes and Slurm."""
