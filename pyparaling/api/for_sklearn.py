"""A scikit-learn transformer."""

from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from pyparaling.api.model import Layers, Model, Pools, load_model
from pyparaling.api.sounds import MAX_CHANNELS
from pyparaling.embed.blocks import numbered_columns
from pyparaling.embed.extractor import same_model
from pyparaling.embed.models import DEFAULT_MODEL
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import digest


class Embedder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer that turns each clip into a vector. It learns nothing in `fit`.

    Parameters
    ----------
    model : str or path, default "compact-v2"
        A model, as in `load_model`.
    layers, pool : optional
        The layers and pooling functions, as in `Model.blocks`. The default is the model's recommended set.
    sample_rate : int, optional
        The sample rate in Hz, if the clips are arrays.
    precision, device : str, default "auto"
        As in `load_model`.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> from pyparaling import Embedder
    >>> pipeline = make_pipeline(Embedder(), SVC(kernel="linear")).fit(["low1.wav", "high1.wav"], ["low", "high"])
    >>> pipeline.predict(["high.wav"]).tolist()
    ['high']
    """

    def __init__(
        self,
        model: str | PathLike[str] = DEFAULT_MODEL,
        *,
        layers: Layers = None,
        pool: Pools = None,
        sample_rate: int | None = None,
        precision: str = "auto",
        device: str = "auto",
    ) -> None:
        self.model, self.layers, self.pool, self.sample_rate = model, layers, pool, sample_rate
        self.precision, self.device = precision, device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the settings, and note the model's fingerprint, so that `transform` refuses a replaced one.

        Examples
        --------
        >>> from pyparaling import Embedder
        >>> Embedder(layers=4).fit(["low.wav"])
        Embedder(layers=4)
        """
        model = self._loaded()
        model.blocks(layers=self.layers, pool=self.pool)
        self.fitted_models_ = {str(self.model): model._extractor.description}
        return self

    def transform(self, X: Any) -> Floats:
        """Turn each clip into a vector.

        Parameters
        ----------
        X : list of paths, arrays, bytes or open files, or a table of shape (n_clips, 1)
            The clips.

        Returns
        -------
        ndarray of shape (n_clips, n_features)

        Examples
        --------
        >>> from pyparaling import Embedder
        >>> Embedder(layers=4, pool="mean").transform(["low.wav", "high.wav"]).shape
        (2, 512)
        """
        model, columns = self._loaded(), getattr(X, "shape", ())[1:]
        described = model._extractor.description
        if not same_model(getattr(self, "fitted_models_", {}).get(str(self.model), described), described):
            raise InputError(
                f"{self.model}: is another model than at `fit`; restore that one, or fit the pipeline again"
            )
        if columns == (1,):  # a table's one column
            X = np.asarray(X)[:, 0]
        elif columns and columns[0] > MAX_CHANNELS:  # a clip in each row, even if a fold has only two
            X = list(np.asarray(X))
        return model.embed_all(X, self.sample_rate, layers=self.layers, pool=self.pool)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Name the columns of `transform` by their layer, pooling function and unit, or as openSMILE does.

        Returns
        -------
        ndarray of shape (n_features,)

        Examples
        --------
        >>> from pyparaling import Embedder
        >>> Embedder().get_feature_names_out()[:2].tolist()
        ['utterance_0', 'utterance_1']
        """
        extractor, blocks = self._loaded()._extractor, self._loaded().blocks(layers=self.layers, pool=self.pool)
        widths = extractor.widths(blocks)
        names = [extractor.column_names(block) or numbered_columns(block, widths[block]) for block in widths]
        return np.array([column for of_block in names for column in of_block], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string, tags.input_tags.one_d_array = False, True, True
        return tags

    def _loaded(self) -> Model:
        model = self.model if isinstance(self.model, str) else Path(self.model)
        return _shared(model, digest(Path(model)), self.precision, self.device)


@lru_cache(maxsize=2)  # kept outside the estimator, which then clones and pickles cheaply
def _shared(model: str | Path, files_state: str, precision: str, device: str) -> Model:
    return load_model(model, precision=precision, device=device)
