FROM python:3.11-slim AS build
WORKDIR /src
COPY requirements.txt ./
RUN python -m venv /opt/loopbreak && /opt/loopbreak/bin/pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY proxy proxy
RUN /opt/loopbreak/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
COPY --from=build /opt/loopbreak /opt/loopbreak
RUN useradd --uid 10001 --home-dir /data --create-home loopbreak
USER 10001
WORKDIR /data
# `container` tells the proxy to explain an upstream on loopback, which would be the container itself.
ENV PATH=/opt/loopbreak/bin:$PATH LOOPBREAK_HOST=0.0.0.0 LOOPBREAK_PORT=8484 container=oci
# The state folder is then /data/loopbreak, whichever user the container runs as.
ENV XDG_STATE_HOME=/data
EXPOSE 8484
HEALTHCHECK --interval=30s --timeout=5s --start-period=5s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['LOOPBREAK_PORT'])); c.request('GET', '/_loopbreak/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["loopbreak"]
CMD ["serve"]
