# The X-POSE paper's sources: Google and Google Lens through ScrapingDog. Needs SCRAPINGDOG_API_KEY, and posts whose
# images have public URLs. See the cost with `xpose build --dry-run`, then allow it with --set spending.cap_usd=N.
search:
  text_providers: [scrapingdog]
  image_providers: [scrapingdog]
  scrapingdog: {concurrency: 5}
