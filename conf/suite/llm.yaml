# The operators of a Llama-style model, in prefill and in decode, and the tokens a second that they add up to.
#
#   llm=qwen2.5-0.5b   a file in ../llm, the path of a Hugging Face config.json, or a name on the hub
#   llm.tokens=512     are prefilled; llm.logits=last computes only the last one's logits
#   llm.batch=1        sequences decode one token, against llm.context=2048 keys
#
# llm.operator gives a task its shape and its label. One that the model lacks makes no task.
_phases: &phases
  llm.phase: [prefill, decode]
blocks:
  - <<: *phases
    workload: embedding
    llm.operator: embedding
  - <<: *phases
    workload: rmsnorm
    llm.operator: [norm, q_norm, k_norm]
  - <<: *phases
    workload: mm
    workload.layout: nt
    llm.operator: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj, lm_head]
  - <<: *phases
    workload: attention
    llm.operator: [attention, sliding_attention]
  - <<: *phases
    workload: swiglu
    llm.operator: swiglu
