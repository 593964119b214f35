# A neural posterior with 20 times the weights and 15 times the sets, for a GPU. It has not been run.
# Each worker simulates its own sets on one core, so more workers feed it faster.
name: posterior-large
seed: 0

models:
  posterior:
    kind: posterior
    network: {encoder_width: 128, width: 768, blocks: 6, bins: 12}
    sets_per_epoch: 2000000
    training:
      {epochs: 250, batch_size: 8192, optimizer: muon, learning_rate: 0.001, one_cycle: true, max_gradient_norm: 5}

report: {sets: 100000, exact_campaigns: 200, published_tables: true}
