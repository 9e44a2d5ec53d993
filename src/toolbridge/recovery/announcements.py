"""Telling a reply that announces an action and stops ("Let me fix that:") from an answer, in English and Chinese.

Only the end of the reply counts. A needless second request may lead to an action that nobody wanted, so any sign
that the model is talking to the user, or waiting for them, outweighs any sign of an announcement.
"""

import re

_TAIL_CHARACTERS = 1500
_INLINE_CODE = re.compile(r"`[^`\n]*`")
_SENTENCE_END = re.compile(r"[.!]\s+|[。！]")
_NOT_PROSE = re.compile(r"\s*(?:[-*+>|#]\s|\d+[.)、]|```|~~~)|\s{4}")

_ACTIONS = (
    "add adjust analy[sz]e apply begin build call change check clean commit compare compile continue convert copy "
    "correct create debug delete dig do double-check edit examine execute explore export extract fetch figure find "
    "finish fix format gather generate get grep handle implement import improve inspect install investigate launch "
    "list load locate look make modify move open patch perform port print proceed put query re-?read re-?run read "
    "rebuild redo refactor remove rename replace resolve restart restore retrieve retry revert review rewrite run save "
    "scan search see set start switch take test trace try update use validate verify view wire work wrap write"
).replace(" ", "|")
_INTENT = re.compile(
    r"\b(?:let me|let's|let us|i'll|i will|i shall|i(?:'m| am)(?: now)? (?:going|about) to|we'll|we will"
    r"|i (?:now |first |still |also |just )?(?:need|have|want) to|i should|i must|time to)"
    r"(?: (?:now|first|also|just|then|next|\w+ly|go ahead and|go))* "
    rf"(?:{_ACTIONS})\b"
)
_UNDER_WAY = re.compile(
    r"(?:now |i'm now |i am now )(?:\w+ing)\b(?!.*\b(?:is|are|will|should|works|shows|gives)\b)"
    r"|(?:i'm |i am )?(?!\w*thing|waiting)\w+ing\b.*(?:\.\.\.|…)$"
    r"|(?:i'm |i am )?(?:check|runn|read|fix|look|writ|updat|apply|search|creat|edit)ing\b.{0,40} now\.?$"
)
_INTENT_IN_CHINESE = re.compile(
    r"(?:让我们?|我们?(?:先|来|现在|将|会|要|去|再|需要|马上|这就|接着|继续|首先|得)|(?:接下来|下面|现在|首先)[，,]?我"
    r"|^(?:现在|接下来|下面)?(?:先|来|开始|正在))"
    r".{0,30}?(?:看|查|读|运行|执行|跑|修|改|写|创建|新建|添加|加上|删|搜|找|测试|编译|构建|安装|更新|验证|分析|打开|列出"
    r"|调用|实现|处理|替换|试|获取|定位|确认一下)"
)
# The model waits for the user to decide or to do something.
_WAITING = re.compile(
    r"[?？]|\b(?:let me know|tell me|please|yourself|feel free|say the word|just say|wait(?:ing)? (?:for|on|until)"
    r"|await\w*|stand(?:ing)? by|(?:if|once|when|whenever|after|unless|until|before|as soon as) you"
    r"|your (?:go-ahead|approval|confirmation|permission|ok|call|input|answer|reply|decision|end|side|terminal|machine)"
    r"|(?:once|if|when) (?:approved|confirmed))\b"
    r"|请(?!求)|是否(?:需要|要|继续|同意)|要不要|如果?[你您]|如需|如有|等待|等[你您]|确认后|同意后|告诉我|手动"
    r"|[吗呢][。！]?$"
)
# Advice to the user, and promises that depend on something or are not about the next step.
_ADVICE = re.compile(
    r"\b(?:you(?:'ll)? (?:can|could|may|might|should|must|need|have to|will need)"
    r"|(?<!check )(?<!see )(?<!verify )(?<!test )(?<!or )if (?:needed|necessary|that|this|it|so)"
    r"|next time|from now on|in (?:the )?future|going forward|later|tomorrow)\b"
    r"|(?<!看)如果|若|[你您](?:可以|需要|自己|来)|即可|建议|下次|以后|今后"
)
_ASKS_PERMISSION = re.compile(
    r"\b(?:(?:do|would|could|can|will) you|(?:should|shall|may|can) (?:i|we)|want me to|is (?:that|this) ok)"
    r"\b[^.!?\n]*\?|[吗呢]？|(?:是否|要不要)[^。\n]*？"
)
_ALREADY_DONE = re.compile(r"已|[了过][。！]?$|完成[。！]?$|不会|不要|不再|看到|看来|发现")


def is_announcement(text: str) -> bool:
    """Return whether the text ends by saying what the model is about to do."""
    tail = _prose_tail(text)
    line = tail.rpartition("\n")[2]
    sentence = _SENTENCE_END.split(line.rstrip("。！"))[-1].strip("*_ ")
    is_cut_off = sentence.endswith((":", "："))  # what should follow the colon is missing
    has_intent = _has_intent(sentence) and (is_cut_off or not _ALREADY_DONE.search(sentence))
    if not (has_intent or is_cut_off) or _NOT_PROSE.match(line) or text.count("```") % 2:
        return False
    if has_intent:
        return not (_waits(tail) or _ADVICE.search(sentence))  # advice in an earlier sentence does not count
    return not waits_for_user(text)


def _has_intent(sentence: str) -> bool:
    in_english = _INTENT.search(sentence) or _UNDER_WAY.match(sentence)
    return bool(in_english or (not sentence.isascii() and _INTENT_IN_CHINESE.search(sentence)))


def waits_for_user(text: str) -> bool:
    """Return whether the text ends in a question, a request for approval, or steps that the user is to take."""
    tail = _prose_tail(text)
    return _waits(tail) or bool(_ADVICE.search(_last_paragraph(tail)))


def _prose_tail(text: str) -> str:
    tail = text[-_TAIL_CHARACTERS:].rstrip().lower().replace("’", "'")
    return tail if "`" not in tail or tail.endswith("```") else _INLINE_CODE.sub("code", tail)


def _waits(tail: str) -> bool:
    return bool(_WAITING.search(_last_paragraph(tail)) or _ASKS_PERMISSION.search(tail))


def _last_paragraph(tail: str) -> str:
    """Return the last paragraph. A list or a code block comes with the paragraph that introduces it."""
    before, _, paragraph = tail.rpartition("\n\n")
    return before.rpartition("\n\n")[2] + paragraph if _NOT_PROSE.match(paragraph) else paragraph
