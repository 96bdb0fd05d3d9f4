"""The learned sparsification policies, with their weights and their training.

The GNN minimises expected messages, with a learned price and a penalty that hold utility at `keep`. The
gradient of utility is sampled by inserting each link at its threshold into a greedy schedule. It trains on
Erdos-Renyi graphs of degree 1 to 23, and on Barabasi-Albert, regular, lattice and geometric graphs, all of at
most 360 links.

The GCN follows the two stages of the paper's slides, at cut-off 0.95. The slides leave out the optimiser, the
stages' lengths and stage 1's baseline. Here they are Adam, 625 and 1,875 steps, and the dense scheduler. The
authors' trainer and weights are not public, and this model is weaker than the published one.
"""
