# No key and no cost: Wikipedia, and a SearXNG of your own with `json` in its search.formats.
search:
  text_providers: [searxng, wikipedia, local]
  image_providers: [local]
  searxng: {base_url: "http://127.0.0.1:8888"}
  # Wikimedia asks for an e-mail address or URL in the user agent.
  wikipedia: {language: en, contact: null}
