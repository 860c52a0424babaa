SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.blobs (
    name text NOT NULL,
    conversation text NOT NULL,
    agent text NOT NULL,
    size bigint NOT NULL,
    needs bigint NOT NULL,
    has bigint NOT NULL,
    "time" bigint NOT NULL
);
CREATE TABLE public.conversations (
    id text NOT NULL,
    arrival bigint NOT NULL,
    expires bigint NOT NULL,
    length bigint NOT NULL,
    head text NOT NULL,
    "time" bigint NOT NULL,
    bytes bigint NOT NULL
);
CREATE TABLE public.expired (
    id text NOT NULL,
    expires bigint NOT NULL
);
CREATE TABLE public.pieces (
    name text NOT NULL,
    number bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.records (
    arrival bigint NOT NULL,
    seq bigint NOT NULL,
    bytes bigint NOT NULL,
    "time" bigint NOT NULL,
    head text NOT NULL,
    signer text NOT NULL,
    signature bytea NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.relay (
    version integer NOT NULL,
    seed bytea NOT NULL,
    arrivals bigint NOT NULL
);
CREATE TABLE public.seats (
    agent text NOT NULL,
    arrival bigint NOT NULL
);
INSERT INTO public.blobs VALUES ('af60a419f8421ebbf853c4fdb75c93576f87a78a251d6f5991a510c4909a38a1', '8a9873a343de07ce91c8ca5f76521c350ee19418fe5d9c4d66f7271b60affaa8', 'did:key:z6MkwcL3fB3JoW75ahfeeD9y1ahE1L3QG33wpvs2N1eVcrko', 23, 1, 1, 1898553600000);
INSERT INTO public.conversations VALUES ('8a9873a343de07ce91c8ca5f76521c350ee19418fe5d9c4d66f7271b60affaa8', 1, 1898640000000, 1, '6274137e3e4ce132d5d8b89f831b71bee7ac501f9c98783badc35d4fa8834f28', 1898553600000, 2488);
INSERT INTO public.pieces VALUES ('af60a419f8421ebbf853c4fdb75c93576f87a78a251d6f5991a510c4909a38a1', 0, '\x1a59cbfbd699784487a844f0224392934304b25f6816fc7cf4a807c8a7cddc8c6ac0e3bf94b525917d62773f0792568997620d868ac93b15c9b7568f8c1239cdebbd47e733a963e739c46ae47c6571614f4b35e3f62c517a532bd4bc6d3f1f');
INSERT INTO public.records VALUES (1, 0, 2488, 1898553600000, '6274137e3e4ce132d5d8b89f831b71bee7ac501f9c98783badc35d4fa8834f28', 'did:key:z6MkwcL3fB3JoW75ahfeeD9y1ahE1L3QG33wpvs2N1eVcrko', '\x3ae3d342cecdd69677dcf62e9b382b6500d547d5d906f3b2a4c6e528015444ded7ea7db73a756afa7971519dac5e53b1947135852065892c9e52d90284835301', '{"relay":"did:key:z6MkuN5xh2N133qfkctL85HWPnTaN6cADcBX4fftVoSscKzD","seats":[{"card":{"grants":[{"signer":"did:key:z6MkuQGYA5HA9VzzRFSmhmpufHmKJYmKBDPNnN8mVUFVdEnv","body":"{\"principal\":\"did:key:z6MkuQGYA5HA9VzzRFSmhmpufHmKJYmKBDPNnN8mVUFVdEnv\",\"agent\":\"did:key:z6MkwcL3fB3JoW75ahfeeD9y1ahE1L3QG33wpvs2N1eVcrko\",\"encryption_key\":\"l/KIr1tFfbgEjABv30XF5y747MoURvJM0uuuNILVTjE=\",\"name\":\"Ivy\",\"scopes\":[\"*\"],\"issued\":1898553600,\"expires\":1930089600}","signature":"c92oGBtPtEeTrH5eIvXDotpNPthjVkKv/u/pMdrfxTbTQxNx9zyqGFaTaL4HaYIVdhIFHvbFxRTdc3fRuUNlBA=="}]},"key":"M5ShPUSPbiUawWSnOr9UZzRPMWUKT6FBGGMUSZvC4CORkdrobakya5QbAzSnery5fG3UpCVE/fYXkgiNyvGD5SJR18UKWV/5wHANZSVIuIY="},{"card":{"grants":[{"signer":"did:key:z6MkrziPtu7JteXwvzrv4r82Pd8XC6o43t782cBESRHezB1d","body":"{\"principal\":\"did:key:z6MkrziPtu7JteXwvzrv4r82Pd8XC6o43t782cBESRHezB1d\",\"agent\":\"did:key:z6MkoMtFk4gggV4FYNiCWB9WbVXRnxq9o4Sydgc4Lctd4dmW\",\"encryption_key\":\"Prac/azNxrnxJQfky5ku3tb/d4LuvT3t2lFBIE8o6DU=\",\"name\":\"Shop\",\"scopes\":[\"*\"],\"issued\":1898553600,\"expires\":1930089600}","signature":"s/yXTc1f7BubOLY6BTG73pkRuF9+fiCyUzqxmCMaecxzpKLcojEU4iqnpEDM8ZlDWP6eR5oS1NunoVlPtZe8Dw=="}]},"key":"dEBzZWusBstRP97seI0ia3sIg6Bve3XjHWy/Zg5kUlNjAKFYf81xAo9fNjGx6iycvBxuYb1iW0ANCZC9dduj8iXBhekIcWEYZE2nhjfSK/A="}],"key_hash":"c71dfcc7799de2824c966ab7fe92332b75692027b5f25fd3c3b52cdd9fd41b03","body":"UESLSmQtIDg9avHanmGzUdbYnpqq8KbeCBQ72r0iXtApQSrfjI5Y0iKn/ka9cOwiiJRyuGUTVcCvkvL05UQ/5DgUt78FOM2tR+NaeT1YyybQTQ23KuoULkbE3WILEAtktxdSiWMNCFLpcau1lqSRDN3BkGNUwIKqug953h2x4XPz+PuuDmpUE96q2I6G8Bl4VHEJkMo+hB3YuEKWl6t4nFnlz9t84E5iYBbJOyVKv/vqywQbcnIljM6/blLjq0h9ENdF6VUV0ke6gXOOzu69r9X0I98dwTTLyiOK8FZUhOrVQPIIvQoK/Nte6f7uYHy7xBW091BylgmVn5kfCXJjjIFZUK7cgRU8B7aSGExUIo2StAU6BMtgbNlzCgQbdg6i5n9CFMlPmrX7P/B6C18chi2Ti3mgwOpd/V4YfQc6iPLYE1rxEqEOf9hpH0u0p6KrRFPNh6h7G1GBBFpqTCZFFmTXbNXGsQHOXYP3G7U0IRXe3Xt8sjdDxuxipTOso71k3s68dBb7+kImY7AvNd+Tb/FsUp+nRe/pdk/wbnImCNGif+t0rbXiXURUzEE+38DLHrbxyMU8n2OSo5Q0FNG+RpzBVkg0b69E9sd4mU9ARCskZGTkVb1JfnVXBMLA3h1ZuPLQO/HHGOSKFrYyLozSO/68fekZ8EANtQ++Rkhj3LXlTZrGUnUlUFDw0p3/TYPol/snkYKV2jeRpzfSVwUORf9AiVRjILltIDQzPFUATBngEuHFxu5EFIsp+ew1tJrtHoMO1fl+w0SkDIlUpb3Gim+ihA+On6lHokjy0EU61Eq5g/D2yfOClWsiYuqpo7GDuLntz1Q4BjpZattuOteduBpGnHOHmsf7IPIooF4h44rae14+ookT4Ce4bBB2aDGpFZ3qEwZ+L6OsKgln2pyWDj7BdghJcHjMqsb4UafJEdNxZbPDL2BmAwLfbPWCwx11Aw3vIzqwYWuvsagtqLXjeMl19T+kzrmXe36yUKYqsznRHMqEqXWTt66Dni90Y2CJKo/MKvDKiD4oNFdfAansDb3wSTML/YtEAw9SKGY=","expires":1898640000}');
INSERT INTO public.relay VALUES (1, '\xce7510281dc6f067ac8bf3e2218225f7fefc555f30423e24e5a36b9b3d30a17e', 1);
INSERT INTO public.seats VALUES ('did:key:z6MkwcL3fB3JoW75ahfeeD9y1ahE1L3QG33wpvs2N1eVcrko', 1);
INSERT INTO public.seats VALUES ('did:key:z6MkoMtFk4gggV4FYNiCWB9WbVXRnxq9o4Sydgc4Lctd4dmW', 1);
ALTER TABLE ONLY public.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.conversations
    ADD CONSTRAINT conversations_arrival_key UNIQUE (arrival);
ALTER TABLE ONLY public.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.expired
    ADD CONSTRAINT expired_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.pieces
    ADD CONSTRAINT pieces_pkey PRIMARY KEY (name, number);
ALTER TABLE ONLY public.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (arrival, seq);
ALTER TABLE ONLY public.records
    ADD CONSTRAINT records_signature_key UNIQUE (signature);
ALTER TABLE ONLY public.seats
    ADD CONSTRAINT seats_pkey PRIMARY KEY (agent, arrival);
CREATE INDEX blobs_by_conversation ON public.blobs USING btree (conversation);
CREATE INDEX seats_by_arrival ON public.seats USING btree (arrival);
