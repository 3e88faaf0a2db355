# A light network for games, which looks at what moves.
_target_: rlx.networks.cnn:SmallCNN
hidden: [128]
layer_norm: true
