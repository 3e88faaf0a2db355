# Dense layers, after convolutions for any images.
_target_: rlx.networks.mlp:MLP
hidden: ${suggested.hidden}
layer_norm: ${suggested.layer_norm}
activation: ${suggested.activation}  # relu or tanh.
convolve: true  # Images pass through convolutions first. With false, each pixel is an input.
