# Three convolutions and a dense layer, for images (Mnih et al., 2015).
_target_: rlx.networks.cnn:NatureCNN
hidden: [512]
layer_norm: false
