"""A call as each family of models writes it."""

import json


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _each(template, arguments, separator=""):
    return separator.join(template.format(key, value) for key, value in arguments.items())


def _glm(name, arguments):
    return f"<tool_call>{name}{_each('<arg_key>{}</arg_key><arg_value>{}</arg_value>', arguments)}</tool_call>"


def _hermes(name, arguments):
    return f"<tool_call>\n{_json({'name': name, 'arguments': arguments})}\n</tool_call>"


def _qwen3_coder(name, arguments):
    body = _each("<parameter={}>\n{}\n</parameter>\n", arguments)
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


def _seed(name, arguments):
    body = _each("<parameter={}>{}</parameter>\n", arguments)
    return f"<seed:tool_call>\n<function={name}>\n{body}</function>\n</seed:tool_call>"


def _invoke(name, arguments):
    body = _each('<parameter name="{}">{}</parameter>\n', arguments)
    return f'<minimax:tool_call>\n<invoke name="{name}">\n{body}</invoke>\n</minimax:tool_call>'


def _deepseek(name, arguments):
    call = f"<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{_json(arguments)}<｜tool▁call▁end｜>"
    return f"<｜tool▁calls▁begin｜>{call}<｜tool▁calls▁end｜>"


def _dsml(name, arguments):
    body = _each('<｜DSML｜parameter name="{}" string="true">{}</｜DSML｜parameter>\n', arguments)
    return f'<｜DSML｜tool_calls>\n<｜DSML｜invoke name="{name}">\n{body}</｜DSML｜invoke>\n</｜DSML｜tool_calls>'


def _kimi(name, arguments):
    call = f"<|tool_call_begin|>functions.{name}:0<|tool_call_argument_begin|>{_json(arguments)}<|tool_call_end|>"
    return f"<|tool_calls_section_begin|>{call}<|tool_calls_section_end|>"


def _harmony(name, arguments):
    return f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{_json(arguments)}<|call|>"


def _mistral(name, arguments):
    return f"[TOOL_CALLS]{name}[ARGS]{_json(arguments)}"


def _llama(name, arguments):
    return f"<|python_tag|>{_json({'name': name, 'parameters': arguments})}"


def _gemma(name, arguments):
    body = _each('{}:<|"|>{}<|"|>', arguments, ",")
    return f"<|tool_call>call:{name}{{{body}}}<tool_call|>"


_WRITERS = {
    "glm": _glm,
    "hermes": _hermes,
    "qwen3-coder": _qwen3_coder,
    "seed": _seed,
    "invoke": _invoke,
    "deepseek": _deepseek,
    "dsml": _dsml,
    "kimi": _kimi,
    "harmony": _harmony,
    "mistral": _mistral,
    "llama": _llama,
    "gemma": _gemma,
}
DIALECTS = tuple(_WRITERS)


def leak(dialect, name, /, **string_arguments):
    return _WRITERS[dialect](name, string_arguments)
