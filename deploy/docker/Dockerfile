# Build from the repository's root: docker build -f deploy/docker/Dockerfile .
FROM python:3.11-slim
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[postgres]' \
    && useradd --uid 10001 meritnet \
    && install -d -o meritnet -m 700 /var/lib/meritnet
USER meritnet
ENV MERITNET_HOME=/var/lib/meritnet
WORKDIR /var/lib/meritnet
ENTRYPOINT ["meritnet"]
