# Balance a pole on a cart; the best score is 500.
defaults: [gym, _self_]

id: CartPole-v1
