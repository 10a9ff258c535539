"""What each feature of a set of sentences is worth, as fitted by `python -m benchmarks.excerpts_fit`."""

WEIGHTS = {
    "sentences": -1.22,  # how many are in the set
    "terms_share": 5.8,  # of the query's terms that the shortlist holds, by rarity
    "terms_amount": 0.97,  # the same as a sum, so that a longer query earns a longer excerpt
    "numbers": 5.7,  # how many of the query's numbers are covered
    "names": 18.83,  # the share that the query's capitalised words add
    "phrases": 21.72,  # the share of the query's adjacent terms that are found adjacent
    "meaning_each": 1.52,  # each sentence's cosine with the query, less the best one's
    "meaning_together": 10.34,  # the cosine of the sentences' summed vector with the query
    "cohesion": 0.72,  # the sentences' cosines with each other
    "spread": -1.78,  # log distance from the first sentence to the last
    "length": -0.49,  # log terms of each sentence
    "depth": -0.19,  # log position of each sentence in the page
}
