services:
  askloop:
    build: .
    restart: unless-stopped
    stop_grace_period: 20s
    env_file:
      - path: askloop.env
        required: false
    environment:
      ASKLOOP_DATABASE_URL: postgresql://askloop@postgres/askloop
      PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a password for PostgreSQL}
      ASKLOOP_WEAVIATE__URL: http://weaviate:8080
    ports:
      - 127.0.0.1:8700:8700
    volumes:
      - askloop:/home/askloop
      - ./documents:/documents:ro
    depends_on:
      postgres:
        condition: service_healthy
      weaviate:
        condition: service_started

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: askloop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, askloop]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data

  weaviate:
    image: semitechnologies/weaviate:1.39.0
    restart: unless-stopped
    environment:
      AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED: "true"
      CLUSTER_HOSTNAME: node1
      DEFAULT_VECTORIZER_MODULE: none
      DISABLE_TELEMETRY: "true"
      PERSISTENCE_DATA_PATH: /var/lib/weaviate
    volumes:
      - weaviate:/var/lib/weaviate

volumes:
  askloop:
  postgres:
  weaviate:
