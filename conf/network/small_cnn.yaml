# A light network for games, which looks at what moves.
_target_: rlx.networks.cnn:SmallCNN
hidden: [256]
layer_norm: true
