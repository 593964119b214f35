# The shipped neural posterior. Its network is the best of configs/posterior_search.yaml.
name: posterior
seed: 0

models:
  posterior:
    kind: posterior
    network: {encoder_width: 48, width: 192, blocks: 3, bins: 8}
    sets_per_epoch: 500000
    training:
      {epochs: 66, batch_size: 1536, optimizer: muon, learning_rate: 0.002, one_cycle: true, max_gradient_norm: 5}
    calibration_sets: 200000

report:
  sets: 40000
  exact_campaigns: 200
  published_tables: true  # needs LALSuite, which `make install` brings
