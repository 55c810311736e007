_target_: mlp.py:Mlp
