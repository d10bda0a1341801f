"""One line for each term that a reader may not know. `{% terms "margin" %}` shows it in place."""

TERMS = {
    "95% interval": "How far a figure could move with another sample of the same size.",
    "paired difference": "One side minus the other, both measured on the very same cases.",
    "margin": "How large a difference must be to matter, declared before the data was seen.",
    "reference": "What the model is held against: a score in use today, or a reference check.",
    "target": "One entity at one moment, with the outcome that followed.",
    "positive": "An entity for which the outcome happened.",
    "coverage": "The share of the test targets for which a file has a score dated early enough.",
    "score age": "How long before its target a score was computed. The median is the middle one.",
    "band": "A range of scores that is acted on alike, such as high, medium or low.",
    "train split": "The targets that models may learn from. None of them is graded.",
    "fingerprint": "A SHA-256 hash. Two things with the same one have the same content.",
    "resamples": "How many times the entities are drawn again at random to find an interval.",
    "seed": "The number that fixes the resampling, so that a report comes out the same again.",
}
