# An LSTM, for tasks that need memory. It goes with ppo, a2c, ippo and mappo.
_target_: rlx.networks.recurrent:LSTM
size: ${oc.select:suggested.size,64}
hidden: [64]    # Dense layers after it.
layer_norm: ${suggested.layer_norm}
activation: ${suggested.activation}
convolve: true  # Images pass through convolutions first.
