"""Obtaining a preset's model class, and the context in which it runs."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.catalog import validate_config
from bench.models.base import Model
from bench.models.loading import ImportScope
from bench.models.presets import NOTEBOOK_FILE, Preset
from bench.models.registry import TRUSTED_LIBRARIES, load_model_class
from bench.plugins.recording import Recorder
from bench.plugins.redaction import redact_source, register_globals

if TYPE_CHECKING:
    from bench.plugins.capture import CapturedModel


class ModelLoader:
    """Loads the class of `preset`. `model_object` is the class or its capture, if the user did not pass a name."""

    def __init__(self, preset: Preset, model_object: type[Model] | CapturedModel | None = None):
        self.preset = preset
        self._scope = None if model_object else ImportScope()
        if isinstance(model_object, type):
            self.model_class = model_object
        elif model_object:
            self.model_class = model_object.restore()
            register_globals(self.model_class)
        else:
            with self.activate() if preset.is_user_model else nullcontext():
                self.model_class = load_model_class(str(preset.model))
                register_globals(self.model_class)

    @property
    def uses_user_code(self) -> bool:
        """True unless the model and the estimators that it names are all built in or from a trusted library."""
        if self.preset.is_user_model:
            return True
        references = self.model_class.list_referenced_classes(
            validate_config(self.model_class.Settings, self.preset.settings, self.preset.name)
        )
        return any(".py:" in name or name.partition(".")[0] not in (*TRUSTED_LIBRARIES, "bench") for name in references)

    @property
    def import_scope(self) -> ImportScope | None:
        """The local modules of a model that was given by name and uses the user's code."""
        return self._scope if self.uses_user_code else None

    def activate(self) -> AbstractContextManager[Any]:
        """Return a context in which imports find the model's own helper modules."""
        return self.import_scope.activate() if self.import_scope else nullcontext()


def collect_sources(recorder: Recorder, captured: CapturedModel | None) -> dict[str, bytes]:
    """Return the source files for a result to store, by relative path."""
    from bench.plugins.source import arrange_sources

    sources = {path: path.read_bytes() for path in filter(Path.is_file, recorder.list_imported_files())}
    arranged = arrange_sources(sources | recorder.sources)
    if captured and captured.source:
        arranged[NOTEBOOK_FILE] = redact_source(captured.source.encode())
    return arranged
