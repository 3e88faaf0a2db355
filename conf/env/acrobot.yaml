# Swing a two-link arm up, at −1 a step.
defaults: [gym, _self_]

id: Acrobot-v1
