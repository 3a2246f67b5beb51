FROM python:3.13-slim

COPY . /source
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --torch-backend cpu /source \
    && useradd --create-home askloop

USER askloop
WORKDIR /home/askloop
# All of /home/askloop is worth keeping: it holds the home, and the model in .cache.
VOLUME /home/askloop
ENV ASKLOOP_HTTP__HOST=0.0.0.0
EXPOSE 8700
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/healthz')"]
CMD ["askloop", "serve"]
