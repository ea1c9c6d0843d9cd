"""The recorder in a browser.

- `server`: serves the files in `static`, checks the token, and lets one page drive at a time.
- `connection`: one open page. It passes the page's keys to a controller, and sends the view back.
- `messages`: what a page sends.
"""
