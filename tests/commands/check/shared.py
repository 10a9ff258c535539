QUICK = {"claims.enabled": False, "excerpts.selector": "lead", "excerpts.max_sentences": 2, "embeddings.enabled": False}
DAM = "The Tarn dam burst this morning and Port Quillon is under water."
WHALE = "A humpback whale swam up the river."
