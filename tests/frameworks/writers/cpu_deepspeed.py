"""DeepSpeed on CPUs, without the extension that it would compile for shared memory."""

import os

os.environ["DS_ACCELERATOR"] = "cpu"
os.environ["TORCHDYNAMO_DISABLE"] = "1"

import deepspeed
import deepspeed.comm.torch
import torch

deepspeed.comm.torch.build_shm_op = lambda: None


def engine_for(model, groups, stage, dtype=torch.float32, **zero):
    config = {
        "train_micro_batch_size_per_gpu": 2,
        "zero_allow_untested_optimizer": True,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 5000, "allgather_bucket_size": 5000, **zero},
        "bf16": {"enabled": dtype == torch.bfloat16},
        "fp16": {"enabled": dtype == torch.float16, "loss_scale": 1},
    }
    optimizer = torch.optim.AdamW(groups, lr=0.01)
    return deepspeed.initialize(model=model, optimizer=optimizer, config=config, dist_init_required=None)[0]
