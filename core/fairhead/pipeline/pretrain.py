"""Plain (ERM) training of the backbone."""

from fairhead.backbones.base import Backbone
from fairhead.common.population import Part
from fairhead.common.progress import ProgressReporter
from fairhead.common.sampling import balanced_sample, training_weights
from fairhead.pipeline.prepare import Prepared
from fairhead.training.checkpoint import History
from fairhead.training.loop import Schedule
from fairhead.training.losses import CrossEntropy
from fairhead.training.network import Network
from fairhead.training.trainer import Trainer


def _initial_backbone(prepared: Prepared, trainer: Trainer) -> Backbone:
    if prepared.stored:
        return prepared.stored.backbone.to(trainer.runtime.device)
    spec, folder = prepared.plan.spec, prepared.plan.limits.pretrained_folder
    pretrained = bool(spec.backbone.pretrained)
    return trainer.new_backbone(prepared.architecture, pretrained, spec.seed, folder)


def pretrain(
    prepared: Prepared, trainer: Trainer, progress: ProgressReporter
) -> tuple[Backbone, History]:
    spec, population = prepared.plan.spec, prepared.plan.population
    settings, initial = spec.backbone, _initial_backbone(prepared, trainer)
    if not (settings.epochs and settings.learning_rate and settings.batch_size):
        return initial, []
    schedule = Schedule(
        settings.epochs,
        settings.learning_rate,
        settings.batch_size,
        spec.seed,
        settings.patience or 0,
    )
    rows, validation_rows = population.rows_in(Part.TRAIN), population.rows_in(Part.VALIDATION)
    if settings.balanced:
        rows = balanced_sample(population, rows, spec.seed)
        validation_rows = balanced_sample(population, validation_rows, spec.seed)
    weights = None
    if population.weights is not None:
        balanced = bool(settings.balanced)
        weights = training_weights(population, rows, balanced=balanced)
        weights += training_weights(population, validation_rows, balanced=balanced)
    with trainer.runtime.seeded(spec.seed):
        network = Network(initial, len(population.classes), trainer.runtime)
    history = trainer.train(
        network,
        rows,
        CrossEntropy(population.labels, weights),
        schedule,
        progress,
        validation_rows=validation_rows,
    )
    return network.backbone, history
