"""occupy.py BYTES idle|busy: holds memory on the GPU, as a colleague's job would, until standard input closes."""

import select
import sys

import torch

if __name__ == "__main__":
    held = torch.ones(int(sys.argv[1]), dtype=torch.uint8, device="cuda")
    matrix = torch.randn((8192, 8192), dtype=torch.float16, device="cuda")
    torch.cuda.synchronize()
    print("ready", flush=True)
    while sys.argv[2] == "busy" and not select.select([sys.stdin], [], [], 0)[0]:
        torch.mm(matrix, matrix)
        torch.cuda.synchronize()
    sys.stdin.read()
