# A torch module of your own: network._target_=my_module:MyNet, and its arguments as network.NAME=….
_target_: ???
