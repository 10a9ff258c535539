# For images that are local files, which Cloud Vision takes as bytes. Needs SERPER_API_KEY, GOOGLE_VISION_API_KEY,
# GOOGLE_FACTCHECK_API_KEY and --set spending.cap_usd=N.
search:
  text_providers: [serper, factcheck]
  image_providers: [vision]
