"""tensorbench."""
