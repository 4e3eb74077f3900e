"""The words of the tiny models: what their tokenizers learn, and their templates."""

STORY = """\
The lighthouse keeper climbed the stairs at dusk, as she had done for 31 years. \
There were 142 steps, and she knew which of them creaked. At the top she wiped the \
salt from the glass, trimmed the lamp and wrote the weather in a green book: wind from \
the west, a low swell, rain before morning. Far out on the water a fishing boat was \
turning for home. "They're late," she said to the cat, who didn't answer.

In the village below, the baker was setting out his trays for the next day. He made \
three kinds of bread and one kind of cake, and he had never been asked for another. \
His daughter kept the accounts in a small room over the ovens, where it was warm even \
in winter. She wanted to build bridges, and in the margins of the ledger she drew \
arches, towers and long cables, each with its load written beside it.

When the storm came it took the old footbridge first. The river rose over the meadow, \
the road was closed, and for nine days nobody could reach the town. The keeper lit \
the lamp early and let it burn late. The baker shared out his flour. His daughter \
measured the gap with a ball of string, counted the planks in the boat yard, and \
showed the fishermen a picture of what they could make from them.

It was not a beautiful bridge, but it carried the doctor across on the tenth morning, \
and a cart of apples in the afternoon. Years later, when she had built others out of \
steel and stone, people would ask which of them she liked best. She always described \
the first one: how it swayed, how it smelled of tar, and how the light from the \
headland passed over it every twelve seconds, all through the night.
"""

CHATML = """\
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\\n' }}
    {%- if message.content is string %}
        {{- message.content | trim }}
    {%- else %}
        {%- for part in message.content %}
            {%- if part.type == 'image' %}
                {{- '<|vision_start|><|image_pad|><|vision_end|>' }}
            {%- else %}
                {{- part.text | trim }}
            {%- endif %}
        {%- endfor %}
    {%- endif %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
"""

# Like the smallest Qwen3.5 models, it thinks only when told to.
QWEN35_TEMPLATE = (
    CHATML
    + """\
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n<think>\\n' }}
    {%- if not (enable_thinking is defined and enable_thinking) %}
        {{- '\\n</think>\\n\\n' }}
    {%- endif %}
{%- endif %}
"""
)

# Qwen3 opens its own reasoning, unless it is handed an empty one.
QWEN3_TEMPLATE = (
    CHATML
    + """\
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n' }}
    {%- if enable_thinking is defined and not enable_thinking %}
        {{- '<think>\\n\\n</think>\\n\\n' }}
    {%- endif %}
{%- endif %}
"""
)

LLAMA_TEMPLATE = """\
{{- bos_token }}
{%- for message in messages %}
    {{- '<|start_header_id|>' + message.role + '<|end_header_id|>\\n\\n' }}
    {{- message.content + '<|eot_id|>' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}
{%- endif %}
"""

IDEFICS_TEMPLATE = """\
{{- '<|im_start|>' }}
{%- for message in messages %}
    {{- message.role | capitalize }}{{ ':' }}
    {%- if message.content is string %}
        {{- ' ' + message.content }}
    {%- else %}
        {%- for part in message.content %}
            {%- if part.type == 'image' %}
                {{- '<image>' }}
            {%- else %}
                {{- (' ' if loop.first else '') + part.text }}
            {%- endif %}
        {%- endfor %}
    {%- endif %}
    {{- '<end_of_utterance>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- 'Assistant:' }}
{%- endif %}
"""
