# One image for the API, the workers and the migration. PyPI's torch brings its own CUDA
# libraries, so a GPU worker needs only the host's driver.
FROM python:3.11-slim

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1
WORKDIR /src

# LightGBM's wheel uses the system's OpenMP.
RUN apt-get update -q && apt-get install -q -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

# The dependencies first: they are several gigabytes, and change less often than the code.
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; print(*p['dependencies'], *p['optional-dependencies']['xgboost'], sep='\n')" > requirements.txt \
    && pip install -c constraints.txt -r requirements.txt

COPY . .
RUN pip install --no-deps . \
    && useradd --create-home --uid 10001 fairhead \
    && install -d -o fairhead -g fairhead /data

USER 10001
WORKDIR /data
ENV FAIRHEAD_DATA_DIR=/data HF_HOME=/data/huggingface FAIRHEAD_REQUIRE_KEYS=true
VOLUME /data
EXPOSE 8000
CMD ["fairhead", "serve", "--host", "0.0.0.0"]
