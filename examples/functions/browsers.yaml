# Counts visits by browser, with a parser from PyPI: pip install ua-parser
application: browsers
functions:
  browser: {python: browsers.py, cache: 1h}
sources:
  visits: {stream: visits}
pipelines:
  by-browser:
    from: visits
    steps:
      - group_by: browser(value.agent)
      - count: {store: visits-by-browser}
    to: browsers
