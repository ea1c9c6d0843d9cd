"""The fast path: our own forward pass of the VLM, for both training and deciding.

It uses the weights of the transformers model, and gives the same results. The tests in
tests/core/test_fast_path.py compare its loss, gradients and unit probabilities with those of
transformers. It is faster because our prompts are all alike:

    [ explanation of the units | task | pictures | arm state, past moves ] -> answer
     <----- shared prefix ----->

It saves work in these ways:

1. The shared prefix runs once. In training it runs once for each batch, and gradients flow through
   it. When deciding, its KV cache is kept from one step to the next (`forward`).
2. A batch is *packed* into one flat list of tokens, so the linear layers see no padding. A
   `TokenLayout` tells the attention layers which token follows which (`layout`, `attention`).
3. The last layer's MLP and the output layer run only on the tokens that predict the answer
   (`decoder`).
4. All pictures have one size, so the vision tower's position embeddings are constants (`vision`).
   The tower is frozen, so training encodes each picture once and caches the result. If the
   connector is trained, its input is cached instead.
5. On a CPU, frozen weights are rearranged once for oneDNN, torch's library of CPU kernels
   (`kernels`). On a GPU, a decision is replayed as a CUDA graph (`graphs`).
6. A frozen layer, its LoRA and its dropout are one operation (`lora`), and so is a norm (`norm`).
7. On a CPU, each pass reuses the memory of the pass before it (`allocator`).

Start reading at `FastBackbone` in backbone.py. The data flows like this:

    pictures --VisionTower--> features --+
                                         +--FastForward--> PackedDecoder --> hidden states
    token ids ---------------------------+

Terms:

- A *unit* is one action of one arm, such as `MV_LEFT`. To *decide* is to choose the next units.
- *Prefill* is the pass over a whole prompt, before any token of the answer.
- The *KV cache* is what each layer keeps of earlier tokens, so that later tokens can attend to
  them. A layer with linear attention keeps a recurrent state in place of keys and values.
- A *stem* is the first few tokens of a possible answer. `showharness.vlm.scoring` explains them.

In tensor shapes, `width` is the model's hidden size, and `rows` is a number of sequences.
"""
