# The sweep that chose the network of configs/posterior.yaml. For `nsray tune`.
# Every point keeps the saved model under 2 MB.
name: posterior-search
seed: 0

models:
  posterior:
    kind: posterior
    sets_per_epoch: 400000
    training:
      {epochs: 2, batch_size: 1536, optimizer: muon, learning_rate: 0.004, one_cycle: true, max_gradient_norm: 5}

sweep:
  space:
    network.encoder_width: [24, 48]
    network.width: [128, 192]
