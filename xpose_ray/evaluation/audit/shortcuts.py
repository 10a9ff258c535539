"""How far small models get that see one side of a post only, and so cannot be checking it."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from xpose_ray.common.routes import ROUTES
from xpose_ray.datasets.examples import Examples
from xpose_ray.encoders.towers import unit_vectors
from xpose_ray.errors import SetupError
from xpose_ray.evaluation.audit.audited_set import AuditedSet, NotMeasurable
from xpose_ray.text.duplicates import image_groups
from xpose_ray.training.metrics import bootstrap_interval, scores
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row

MAX_POSTS_PER_SPLIT = 20_000
MAX_TEXT_CHARS = 1000
POSTS_AT_ONCE = 2048
SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class Shortcut:
    description: str
    features: Any
    """An array or sparse matrix with a row for each post. Nothing in it is fitted."""
    model: Any

    def predict(self, labels: np.ndarray, fitted_on: np.ndarray, asked: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings():
            # A model that stopped short still shows how far the shortcut gets at least.
            warnings.simplefilter("ignore", ConvergenceWarning)
            self.model.fit(self.features[fitted_on], labels[fitted_on])
        return np.asarray(self.model.predict(self.features[asked]))


def score_shortcuts(audited: AuditedSet) -> tuple[dict[str, Row], dict[str, str]]:
    """Each shortcut's macro-F1 on validation, and why the others have none.

    Not on test: people change their settings after reading an audit, which would tune them on the test posts.
    """
    train, validation = (sample(audited.of_split(name)) for name in ("train", "validation"))
    if not validation or len(set(map(audited.class_of, train))) < 2:
        reason = audited.why_no_split or "the split needs validation posts, and training posts of two classes"
        return {}, dict.fromkeys(SHORTCUTS, reason)
    classes, labels = np.unique([audited.class_of(post) for post in train + validation], return_inverse=True)
    learnt, truth = np.split(labels, [len(train)])
    answers, reasons = try_shortcuts(audited, SHORTCUTS, train, learnt, validation)
    scored = {n: {"model": model, **macro_f1(truth, own, len(classes))} for n, (model, own) in answers.items()}
    return scored, reasons


def try_shortcuts(
    audited: AuditedSet, names: Iterable[str], train: list[Row], labels: np.ndarray, asked: list[Row]
) -> tuple[dict[str, tuple[str, np.ndarray]], dict[str, str]]:
    """Fitted on the training posts' labels, each one's description and answers; and why the others have none."""
    answers, reasons = {}, {}
    fitted_on, rest = np.split(np.arange(len(train) + len(asked)), [len(train)])
    for name in names:
        try:
            shortcut = SHORTCUTS[name](audited, train + asked)
            answers[name] = shortcut.description, shortcut.predict(labels, fitted_on, rest)
        except NotMeasurable as error:
            reasons[name] = str(error)
    return answers, reasons


def macro_f1(labels: np.ndarray, predicted: np.ndarray, classes: int) -> Row:
    score = scores(labels, predicted, classes)["macro_f1"]
    interval = bootstrap_interval(labels, predicted[None], classes)["macro_f1"]
    return {"macro_f1": round(score, 2), "interval": np.round(interval, 2).tolist()}


def on_image_vectors(vectors: np.ndarray, encoder: str) -> Shortcut:
    return Shortcut(f"logistic regression on {encoder}", vectors, make_pipeline(Normalizer(), _logistic()))


def sample(posts: Sequence[Row]) -> list[Row]:
    return sorted(posts, key=lambda post: digest(post["post_id"]))[:MAX_POSTS_PER_SPLIT]


def _logistic() -> LogisticRegression:
    # Balanced, since macro-F1 weighs the classes alike.
    return LogisticRegression(class_weight="balanced", max_iter=200)


def _majority(_: AuditedSet, posts: Sequence[Row]) -> Shortcut:
    return Shortcut("always the largest training class", np.zeros((len(posts), 1)), DummyClassifier())


def _text_alone(_: AuditedSet, posts: Sequence[Row]) -> Shortcut:
    if not any(post["text"] for post in posts):
        raise NotMeasurable("no post has a text")
    counter = HashingVectorizer(
        analyzer="char_wb", ngram_range=(2, 4), n_features=1 << 17, alternate_sign=False, norm=None, dtype=np.float32
    )
    counts = counter.transform((post["text"] or "")[:MAX_TEXT_CHARS] for post in posts)
    model = make_pipeline(TfidfTransformer(sublinear_tf=True), _logistic())
    return Shortcut("logistic regression on character TF-IDF", counts, model)


def _image_alone(audited: AuditedSet, posts: Sequence[Row]) -> Shortcut:
    try:
        vectors = _from_vectors(audited, posts, lambda examples: examples.image)
    except NotMeasurable:
        vectors = np.zeros(0)
    if audited.built and vectors.any():
        return on_image_vectors(vectors, audited.built.encoder.image.name)
    hashes = sorted({looks for post in posts for looks in post["image_hashes"] or () if looks})
    if not hashes:
        raise NotMeasurable("no post has an image")
    picture = dict(zip(hashes, image_groups([[looks] for looks in hashes]).tolist(), strict=True))
    shown = DictVectorizer().fit_transform({picture[h]: 1 for h in post["image_hashes"] or () if h} for post in posts)
    return Shortcut("logistic regression on which picture it is, by perceptual hash", shown, _logistic())


def _similarities_alone(audited: AuditedSet, posts: Sequence[Row]) -> Shortcut:
    features = _from_vectors(audited, posts, _similarities)
    if not features.any():
        raise NotMeasurable("there is no evidence, and texts and images share no space")
    model = make_pipeline(StandardScaler(), _logistic())
    return Shortcut("logistic regression on cosines among text, image and evidence", features, model)


def _from_vectors(audited: AuditedSet, posts: Sequence[Row], derive: Callable[[Examples], np.ndarray]) -> np.ndarray:
    if not audited.built:
        raise NotMeasurable(audited.why_no_vectors)
    row_of = {post["post_id"]: row for row, post in enumerate(audited.built.posts)}
    try:
        chunks = audited.built.chunks([row_of[post["post_id"]] for post in posts], POSTS_AT_ONCE)
        return np.concatenate([derive(examples) for examples in chunks])
    except SetupError as error:
        raise NotMeasurable(str(error)) from error


def _similarities(examples: Examples) -> np.ndarray:
    """Text to image; and the highest and the mean cosine of each route's evidence to the text and to the image."""
    evidence = unit_vectors(examples.evidence)
    queries = unit_vectors(np.stack([examples.text_query, examples.image_query], axis=1))
    features = np.zeros((len(examples), len(ROUTES), 4), np.float32)
    for post, route in np.argwhere((examples.slots >= 0).any(axis=2)):
        slots = examples.slots[post, route]
        cosines = evidence[slots[slots >= 0]] @ queries[post].T
        features[post, route] = [*cosines.max(axis=0), *cosines.mean(axis=0)]
    return np.column_stack([examples.text_image_cosine, features.reshape(len(examples), -1)])


def _metadata_alone(audited: AuditedSet, posts: Sequence[Row]) -> Shortcut:
    features = np.array([_metadata(post, audited.evidence[post["post_id"]]) for post in posts], np.float64)
    model = RandomForestClassifier(50, min_samples_leaf=3, class_weight="balanced", random_state=0)
    return Shortcut("random forest on evidence counts, dates and lengths", features, model)


def _metadata(post: Row, evidence: Sequence[Row]) -> list[float]:
    """Not helpfulness, which is known only once the post has been rated."""
    routes = Counter(item["route"] for item in evidence)
    days = [item["days_earlier"] for item in evidence if item["days_earlier"] is not None]
    return [
        len(post["text"] or ""),
        len(post["images"]),
        post["posted_at"].timestamp() / SECONDS_PER_DAY if post["posted_at"] else 0,
        *(routes[route] for route in ROUTES),
        sum(len(item["text"] or "") for item in evidence) / max(len(evidence), 1),
        len(days),
        sum(earlier < 0 for earlier in days),
        *(summary(days or [0]) for summary in (min, median, max)),
    ]


SHORTCUTS: dict[str, Callable[[AuditedSet, Sequence[Row]], Shortcut]] = {
    "majority": _majority,
    "text_alone": _text_alone,
    "image_alone": _image_alone,
    "similarities_alone": _similarities_alone,
    "metadata_alone": _metadata_alone,
}
