"""The entries of a report that its page and the terminal both single out."""

from fairhead.report.schema import CalibrationSection, GroupCalibration, RevealedGroup, ScoreChange


def strongest_change(group: RevealedGroup) -> ScoreChange:
    return max(group["score_change"], key=lambda each: abs(each["correlation"]["value"] or 0))


def worst_calibrated(calibration: CalibrationSection) -> list[GroupCalibration]:
    """For each group that is large enough, the class on which the model is furthest off."""
    by_group: dict[str, list[GroupCalibration]] = {}
    for entry in calibration["groups"]:
        if not entry["left_out"]:
            by_group.setdefault(repr(entry["key"]), []).append(entry)
    return [
        max(entries, key=lambda entry: abs(entry["model"]["error"]["value"] or 0))
        for entries in by_group.values()
    ]
