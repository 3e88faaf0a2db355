# Residual 3×3 convolutions, for board games.
_target_: rlx.networks.resnet:ResNet
channels: ${oc.select:suggested.channels,32}
blocks: ${oc.select:suggested.blocks,3}
