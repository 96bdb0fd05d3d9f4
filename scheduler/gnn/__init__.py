"""The learned cover: a graph network that chooses carriers, pass by pass, from what is left to cover.

The network is a torch-geometric model of 19,000 parameters, with three rounds of messages between carriers
and hosts. Its inputs are degrees, demands and a rough solution of the linear relaxation of what remains to be
covered. It predicts the chance that an optimal cover uses each node. The decoder multiplies that by the
node's share in the relaxation, takes the likeliest, and repeats on the rest. It can only add useful carriers,
so any weights give a valid schedule. Scheduling evaluates the weights in NumPy and does not import torch.

It is trained on generated rooms, corridors, floors and grids of up to 240 nodes, with even and skewed tag
counts. Labels come from covers that the bound or HiGHS proves optimal. No measured network is among them.
"""
