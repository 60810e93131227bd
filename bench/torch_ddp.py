"""usage: torch_ddp.py STORE RANKS RANK. One process of PyTorch's DDP, as a race.Worker."""

import os
import sys

import torch
import torch.distributed as dist
from workload import TIMED_GPT2, gpt2, token_batch


def main() -> None:
    store, ranks, rank = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(max(1, torch.get_num_threads() // ranks))
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
    model = torch.nn.parallel.DistributedDataParallel(
        gpt2(TIMED_GPT2), gradient_as_bucket_view=True
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    batch = {name: x.chunk(ranks)[rank] for name, x in token_batch(TIMED_GPT2).items()}
    for _ in sys.stdin:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print("done", flush=True)


if __name__ == "__main__":
    main()
