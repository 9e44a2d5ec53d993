"""Which parts of a request an upstream can take, and what replaces those that it cannot."""

import base64

from msgspec import Struct, field
from msgspec.structs import replace

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.ids import stable_id
from toolbridge.conversation.notes import NoteCode, Notes
from toolbridge.conversation.parts import Media, Native, Part, Reasoning, Text
from toolbridge.jsontext import Json, is_blank
from toolbridge.quirks import Quirks


class TranslationContext(Struct):
    """What the repairs need to know when they translate one request for one upstream."""

    protocol: str
    issuer: str
    quirks: Quirks
    native: bool  # the client speaks the upstream's protocol
    native_features: bool  # and the upstream has all of it
    session: str  # reasoning state may be bound to its conversation, and refused only there
    refused_states: frozenset[str]
    notes: Notes
    states: list[str] = field(default_factory=list)  # fingerprints of the reasoning states that were sent

    @property
    def settings(self) -> tuple[object, ...]:
        """Equal for two contexts that treat the same parts alike."""
        return self.protocol, self.native, self.issuer, self.quirks, self.session, self.refused_states

    def with_notes(self, notes: Notes) -> TranslationContext:
        """Return a copy that writes to these notes, and has sent no reasoning state yet."""
        return replace(self, notes=notes, states=[])

    def extras(self, extras: Json | None) -> Json | None:
        if self.native or not extras:
            return extras
        for name in extras:
            self.notes.loss(NoteCode.FIELD_DROPPED, f"`{name[:64]}` has no form in {self.protocol}")
        return None

    def parts(self, parts: list[Part], *, takes_media: bool = True) -> list[Part]:
        """Return what the upstream gets for these parts. Calls and results are left for the history to pair."""
        kept: list[Part] = []
        for part in parts:
            if type(part) is Text:
                if not is_blank(part.encoded):
                    kept.append(replace(part, extras=self.extras(part.extras)) if part.extras else part)
            elif type(part) is Reasoning:
                if self._takes(part):
                    kept.append(part)
            elif type(part) is Media:
                kept.append(self._media(part, takes_media or self.native))
            elif type(part) is Native:
                kept += self._native(part)
            else:
                kept.append(part)
        return kept

    def _takes(self, part: Reasoning) -> bool:
        state, taken = part.state, self.quirks.reasoning_history
        if taken == "drop":
            why = "the upstream takes no earlier reasoning"
        elif state is None:
            if not part.text or taken not in ("own", "signed"):
                return bool(part.text)
            why = "nothing shows that this model wrote it"
        elif state.protocol != self.protocol or state.issuer not in ("", self.issuer):
            why = "another model wrote it"
        elif taken == "signed" and not state.data:
            why = "it has no signature"
        elif (fingerprint := stable_id(self.session + (state.data[-128:] or part.text[:128]))) in self.refused_states:
            why = "the upstream refused it"
        else:
            self.states.append(fingerprint)
            return True
        self.notes.loss(NoteCode.REASONING_DROPPED, f"earlier reasoning was left out: {why}")
        return False

    def _media(self, media: Media, has_a_place: bool) -> Part:
        quirks, family = self.quirks, media.media_type.partition("/")[0]
        if family == "text" and media.data and not self.native:
            try:
                return Text(f"{media.filename}\n{base64.b64decode(media.data).decode(errors='replace')}".lstrip())
            except ValueError:
                raise ApiError("invalid_request", "A text file in the request is not valid base64.") from None
        taken = {"image": quirks.images, "audio": quirks.recordings, "video": quirks.recordings}
        is_too_large = media.is_image and len(media.data) > (quirks.max_image_bytes or len(media.data))
        is_refused = is_too_large or media.media_type in quirks.drop_media
        if has_a_place and taken.get(family, quirks.documents) and not is_refused:
            return replace(media, extras=self.extras(media.extras))
        what = "An image" if media.is_image else "A file"
        self.notes.loss(NoteCode.MEDIA_DROPPED, f"the model cannot take {media.media_type[:64]} here, and was told so")
        return Text(f"[{what} was here, but this model cannot read it.]")

    def _native(self, part: Native) -> list[Part]:
        passes = self.native and part.kind not in self.quirks.drop_items
        if passes and (part.substitute is None or self.native_features):
            return [part]
        if part.substitute is not None:
            self.notes.repair(NoteCode.ITEM_LOWERED, f"`{part.kind}` was put in a form that every upstream takes")
            return self.parts(part.substitute)
        if part.unsupported:
            raise ApiError("invalid_request", part.unsupported)
        self.notes.loss(NoteCode.ITEM_DROPPED, f"the upstream has no `{part.kind[:64]}`")
        return []
