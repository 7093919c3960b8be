"""`--view`: training beside the page, which can ask for another object or other bounds."""

import _thread
import json
import logging
import signal
from argparse import Namespace
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import viser

from recon.capture.capture import Capture
from recon.cli.modes import Job, mode_function
from recon.errors import InputError, ReconstructionError
from recon.experiment import viewing
from recon.experiment.clock import Clock
from recon.printing.settings import ExportSettings
from recon.viewer.editor import Editor
from recon.viewer.server import serving
from recon.viewer.watch import Watch

log = logging.getLogger(__name__)


def train_in_view(job: Job) -> None:
    """Ends at Ctrl-C, with the status of the last training."""
    job.experiment.check_places()
    with serving(job.experiment.name, job.flags.port) as server:
        _Watched(server, job).run()


class _Watched:
    def __init__(self, server: viser.ViserServer, job: Job) -> None:
        self._server, self._job, self._watch = server, job, Watch(server, self._retrain)
        self._before: Job | None = None  # to go back to, until the photos have been loaded with the page's settings
        self._asked: dict[str, Any] = {}
        self._edited: ExportSettings | None = None  # as the editor of the folder's run left them
        self._has_ended = False
        self._failure: ReconstructionError | None = None

    def run(self) -> None:
        while True:
            try:
                self._train_and_show()
            except KeyboardInterrupt:
                if not (self._asked or self._has_ended):
                    raise
            if not self._asked:
                break
            self._take_up(self._asked)
        if self._failure is not None:
            raise self._failure

    def _retrain(self, changes: dict[str, Any]) -> None:
        """Stops the main thread as SIGTERM would, which loses nothing at any stage."""
        self._asked = changes
        if not self._has_ended:
            _thread.interrupt_main(signal.SIGTERM)

    def _take_up(self, changes: dict[str, Any]) -> None:
        log.info("Training again, with %s", " ".join(_flag(key, value) for key, value in changes.items()))
        job, settings = self._job, self._job.experiment.settings
        settings = replace(settings, dataset=replace(settings.dataset, **changes), export=settings.export.unedited())
        experiment = replace(job.experiment, settings=settings)
        job = replace(job, flags=Namespace(**vars(job.flags) | {"ckpt_name": None}), clock=Clock(job.clock.budget))
        edited = replace(job.experiment.settings, export=self._edited or job.experiment.settings.export)
        self._before = replace(job, experiment=replace(job.experiment, settings=edited), resume=True)
        self._job, self._asked, self._edited = replace(job, experiment=experiment, resume=False), {}, None

    def _train_and_show(self) -> None:
        self._has_ended, self._failure = False, None
        with ExitStack() as pages:
            try:
                self._train()
                pages.enter_context(closing(editor := self._open_editor()))
                pages.callback(self._keep_edits, editor)
                pages.callback(self._watch.show, True)
                pages.callback(self._add_switch(editor).remove)
            except ReconstructionError as error:
                self._failure = error
                log.error("%s", error)
                self._watch.say(f"The run failed. {error}")
            self._has_ended = True
            viewing.wait(lambda: self._asked)

    def _keep_edits(self, editor: Editor) -> None:
        self._edited = editor.settings

    def _train(self) -> None:
        self._watch.say("Reading the photos, and finding the cameras and the object.")
        try:
            mode_function("train")(replace(self._job, listeners=[self._watch], on_load=self._loaded))
        except InputError as error:
            if self._before is None:
                raise
            log.error("%s Going on as before.", error)
            self._watch.notify(str(error))
            self._job, self._before = self._before, None
            self._train()

    def _loaded(self, capture: Capture) -> None:
        self._before = None
        self._watch.load(capture, viewing.views_of(self._job.experiment, capture))
        self._watch.say("Finding a starting surface.")

    def _open_editor(self) -> Editor:
        experiment = self._job.experiment
        workpiece = viewing.editable(experiment)
        if not self._watch.is_ready:  # the run was finished already
            self._loaded(workpiece.capture)
        self._watch.say("Training has ended.")
        self._watch.show(False)
        return viewing.open_editor(self._server, experiment, workpiece)

    def _add_switch(self, editor: Editor) -> viser.GuiCheckboxHandle:
        def switch(to_photos: bool) -> None:
            self._watch.show(to_photos)
            editor.show(not to_photos)
            self._watch.frame_cameras() if to_photos else editor.frame_object()

        return self._watch.watch(self._server.gui.add_checkbox("Photos, bounds", False, order=-1), switch)


def _flag(key: str, value: object) -> str:
    return f"--set dataset.{key}={json.dumps(value, separators=(',', ':'), ensure_ascii=False)}"
