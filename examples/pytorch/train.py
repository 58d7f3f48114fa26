"""Gives the forward and backward passes of a small transformer to the timed loop in Rust."""

import argparse
import ctypes

import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--library", default="target/release/libgputime_pytorch.so")
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--one-thread", action="store_true", help="turn autograd's threads off")
args = parser.parse_args()

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, dropout=0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4).cuda()
batch = torch.randn(8, 512, 1024, device="cuda")
losses = []
Pass = ctypes.CFUNCTYPE(None)
forward = Pass(lambda: losses.append(model(batch).square().mean()))
backward = Pass(lambda: losses.pop().backward())

print(f"Running on {torch.cuda.get_device_name()}.")
with torch.autograd.set_multithreading_enabled(not args.one_thread):
    # The first step loads the kernels.
    forward()
    backward()
    torch.cuda.synchronize()
    ctypes.CDLL(args.library).train(forward, backward, args.steps)
