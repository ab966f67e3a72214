"""The table that ranks named features."""

from pyparaling.report.tables import Numbers, ReportTable
from pyparaling.scoring.results import FeatureRanking


def ranking_table(ranking: FeatureRanking) -> ReportTable:
    has_classes, rows = ranking.features[0].label is not None, []
    for own in ranking.features:
        low, high = (round(bound, 2) for bound in own.interval)
        interval = Numbers.of(f"{low:.2f} to {high:.2f}", {"low": low, "high": high})
        rows.append([own.name, *[own.label or ""] * has_classes, f"{own.score:.2f}", interval, f"{own.with_score:.2f}"])
    header = ["feature", *(["class", "AUC"] if has_classes else ["Spearman"]), "interval", "with the score"]
    note = (
        "The AUC is of the feature alone, for that class against the rest. Below 0.5, the class has the lower values."
        if has_classes
        else "Spearman's correlation is of the feature alone with the label."
    )
    note += (
        f" The intervals hold for all {ranking.count} features at once. The last column is Spearman's correlation with "
        "the score of the classifier that saw them all."
    )
    title = f"The features of {ranking.system}, from the strongest"
    return ReportTable("features", title, header, rows, note, 1 + has_classes).counting("clips")
