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
INSERT INTO public.conversations VALUES ('f3fc341abbb98034ddf76f9d6acdde160d1e720dba1f5657392a24dc003d5185', 1, 1898640000000, 1, 'd7ae0963b8e86bb204f8d19e78782dd9106b3a3714720c3316e418ad1f64bfdb', 1898553600000, 3034);
INSERT INTO public.records VALUES (1, 0, 3034, 1898553600000, 'd7ae0963b8e86bb204f8d19e78782dd9106b3a3714720c3316e418ad1f64bfdb', 'did:key:z6MkkBVMRKDVxWRCQgYfyqXW52kn9qNMs53bWLx7531Bspmd', '\x4bc8824ada0c78146ec391ce943e5f8009e8f1955be85da08b45c8dc5b2ae13223e6646b733c11965781f0627a6aff5ecd94af674749ba0c1265d4e9e98a4f02', '{"relay":"did:key:z6MkhzQwvh2s4WDbyq6PHDTpkmppwbc6ZNXGbVMMiiNzPVoq","seats":[{"card":{"grants":[{"signer":"did:key:z6Mkry672TKHnS2yy7B9ZvbbqJ2kMzFX8kMAcGdyLQPWkXVu","body":"{\"principal\":\"did:key:z6Mkry672TKHnS2yy7B9ZvbbqJ2kMzFX8kMAcGdyLQPWkXVu\",\"agent\":\"did:key:z6MkkBVMRKDVxWRCQgYfyqXW52kn9qNMs53bWLx7531Bspmd\",\"encryption_key\":\"SGSG1idz3+DC/2GmZ1ac7w08ldTCgnPbhBEJ4imM4jE=\",\"name\":\"Ada\",\"scopes\":[\"*\"],\"issued\":1898553600,\"expires\":1930089600}","signature":"leHg4+d2A4bA+x8pdp47eRCy0hXAmd21z8WbPYnf5plYNS0UB9z4dzue+2KJS7iAE7K88W/78PADsg2slL0VBA=="}]},"key":"uEVYkj5OMy5DA/ldEHMUhT9TruellWWRbOA2ef04GFfmBcrBae9/UQdfn0YIkxeHQ3tBb/YY8iFy0jnsCOtVj0GiN1RzLvKRpnPdwX/WQeI="},{"card":{"grants":[{"signer":"did:key:z6MkqECAvAao2EXw5WPsQp4ppojxHFwiTy3MRCKTQi4oAhBE","body":"{\"principal\":\"did:key:z6MkqECAvAao2EXw5WPsQp4ppojxHFwiTy3MRCKTQi4oAhBE\",\"agent\":\"did:key:z6MkwJUoPLjYUyWEa5vY1oAEoSoHpGyUmtzZTj6MbP3jjbGj\",\"encryption_key\":\"+U9RNTwLrB/ud/l+L0nGDsyTbhpr2yoQOXTJkeYywnI=\",\"name\":\"Bo\",\"scopes\":[\"*\"],\"issued\":1898553600,\"expires\":1930089600}","signature":"qCIeGhswJM4k9klJz0gXssHaRVqL9j2wNnOgSS0VkK6bpDYZPlrb9OyjvkuG1zZNnU0pp1pH3zFFDFHQgWq7Dg=="}]},"key":"+iQYQQRC+tjNlg4dI0TYcfkpi2pyhb60XZJBq88bKxAEIDaZLSGXijai9ZqyC5AtcfkUCyx95SXwyjc45prxJ5Yr+kwv0ly2/wqbASt+8ww="}],"key_hash":"b04b3117663c4169e6fbe99fd3304e1da4f0f33e784eeeb7c128484c1824e12f","body":"BA6eaW57uZegJJ5DhI5CH4ObvmhXBY6Zwx8J5ZM4XAIIEu3WlknlBpMOnhsA+pkCrn+CZRdY7zD1D/n7N2zAcGk35LDDhOAn00sV+Qqh5CerK5Gky6aVXyBOv0YzSWblehVs0Uc/rei3o6vXY/KbUEyADEGkBMCB9Q9lbS3Et6XIZ/c+Hdfy6IoeyTTJS3f7D/iIGOx9T+BmoHyd7TtsmGDcdmZlRBym9bR2b5xgTrtiHQSYg16YRCFnBLeG4wPPv6uIs/IPsOomnuMgYtMF0PNTXrSArCGZD+Z8ei2yAjnSLjY61Gw5glmse2R32dFtxmO+JSi3zCgpPnrTFkQhBWvQM82F1NM4VkEbJiq2Zhxunary+yUWsc0EPIat56yMLJUC3rx0TNaWAE/YfchZ8HkGPBjwN1bhjrFJv34ZPinzY1lcAgioKRE5OGCkHTOu5XXvZbtr+YO1C+2sLasos6uC3LCAx6lopLUy1wLEiu85svF1Rjy/oOTQr+Y3jH87nYockJwZXIGhAHTatmNPENhkH4NGdumPEfCve0+2LCKOIhsGk7Q8i+CjuxxMtLMdI2JYmefzT7KDqLV9ZccvgB3vqm534d+BxrIdMijX+2k/o7nfNUx5MgNv2QvnzDV8qyL5zXrk0qJtT6FANmh+Grb9YSVmE64G1FsS+ZVdJyj0GJ+y23opzeFuHWCL87p72wg2RtyAQ1bxzSqFP3mKrmb4jtT+wwOsNuYW/y9VayDnlxgAea87X2PFDyYW0g0t8sQcbygMm/Foc+n9Jbz2s3oTFBZSIxqlpY/lJtKQ0oUFvexBfKe3+40M31K/gj4y0naoQoH88+dfch5GqdKK12km2LzrDJSwLV+5ntzCZ2u4TAyvq1pOJFvdeLJbB0/qiC7avbrnH7a6hK6I04w5lM0vC7s29IXupEc931qsJ1wzjA/W5CiUskuSHeBpr472xDrS3sjGMxBRdSHIaRI3JoEiQ7yY0pFG1a/QmOSNQBTqVLDviQtmPfW+3Q9Sl1BI6pI82J+lypZHj+bvJRGnYwc6YBEU+FFiJTupcSnpEapS56ezlx1r8JTX9U6mQErdH1kcTS8Ta46ez4og3fygJzHHgO9FK62586i0GARBESovVxXI1ifzhJgZI7FuNxdvusguoIZCjJo96otQnjMOYHKe+w76C4qyVhHvmP+sQUT2ZIs5lmmT11nw85OXCY01njqjSTOfiVuesi7WHpr4eQiMmEXM+6oz77yYn2jcrHmn4LFmvb6BTrY54T89un8zjXB/RNBtm9abZ6ORhOH5+kpUCW8F5mVALiQEDxA6jvliP9fmmHa+E8jW/1/GcBh6Ab6nyMYuNtXSld8ATwNQY97AUQWgpOtgrEJ7xtPWE+ag938vUBzYJnfZ27tCA6aZtRhYb8iUx7x2ExcPJN2TLHFJgEHJQs8KHF0FUEHxvvnsDNK29hwrS27brZDI+4MHq6ftSDFXFWwr9BcxstaDhpXAVyzKixLBmVIvqqkGI6JpCMAwX7mTHz08uLO5iBxCa0ySqqslzsiscWIrAF7nLzo+08SDyA3e01OSrc+p2vnDbZqNVHq/OwC0ExrMJ4STo2n833Ol7w==","expires":1898640000}');
INSERT INTO public.relay VALUES (1, '\x290789febe9e5ce69f7f86f6c8b918aa216a69dd63f594fa17a6051ccd0086ff', 1);
INSERT INTO public.seats VALUES ('did:key:z6MkkBVMRKDVxWRCQgYfyqXW52kn9qNMs53bWLx7531Bspmd', 1);
INSERT INTO public.seats VALUES ('did:key:z6MkwJUoPLjYUyWEa5vY1oAEoSoHpGyUmtzZTj6MbP3jjbGj', 1);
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
