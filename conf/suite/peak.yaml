# The best that each device can do, in about a minute. size=peak is the first that keeps it busy, or the last that fits.
_each: &each
  device.index: all
  size: peak
  roofline: false  # these are the roof
  measure.max_time: 2
blocks:
  - <<: *each
    label: matmul
    workload: mm
    workload.layout: nt
    dtype: [float64, float32, float16, bfloat16, int8, float8_e4m3]
  - <<: *each
    label: matmul
    workload: mm
    workload.layout: nt
    tf32: true
  - <<: *each
    label: memory
    workload: pw
    workload.out: reuse
  - <<: *each
    label: memory
    workload: copy
    workload.route: d2d
  - <<: *each
    label: link
    workload: copy
    workload.route: [h2d, d2h, bidir, p2p]
  - <<: *each
    label: launch
    workload: pw
    size: 16
    measure.sync: [batch, each]  # how often it can be given work, and how soon that comes back
