# Dense layers.
_target_: rlx.networks.mlp:MLP
hidden: ${suggested.hidden}
layer_norm: ${suggested.layer_norm}
activation: ${suggested.activation}  # relu or tanh.
