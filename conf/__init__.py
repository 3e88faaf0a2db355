"""The built-in Hydra configs, installed as `rlx.conf`."""
