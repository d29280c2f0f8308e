"""RLNet (Chen and Li, CVPR 2021), with one module for each part of the paper."""
