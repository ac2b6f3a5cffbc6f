CREATE TABLE `outbox_delivered` (
  `seq` bigint(20) NOT NULL,
  `key_hash` int(10) unsigned NOT NULL,
  `size` int(10) unsigned NOT NULL,
  `id` char(36) CHARACTER SET ascii COLLATE ascii_general_ci NOT NULL,
  `aggregate_type` varbinary(512) NOT NULL,
  `aggregate_id` varbinary(2048) NOT NULL,
  `event_type` varchar(255) NOT NULL,
  `topic` varchar(255) NOT NULL,
  `content_type` varchar(255) NOT NULL,
  `occurred_at` datetime(6) NOT NULL,
  `created_at` datetime(6) NOT NULL,
  `unordered` tinyint(1) NOT NULL,
  `replayed` tinyint(1) NOT NULL,
  `metadata` mediumtext DEFAULT NULL,
  `payload` longblob NOT NULL,
  `processed_at` datetime(6) NOT NULL,
  PRIMARY KEY (`seq`),
  KEY `by_processed_at` (`processed_at`,`seq`),
  KEY `by_key` (`aggregate_id`,`seq`),
  KEY `by_id` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox_delivered` VALUES (1,1193984463,30,'018f3a5e-7c1d-7b2a-9f00-000000000000',0x6F7264657273,0x646F6E65,'delivered','shop','application/octet-stream','2027-01-02 03:04:05.000000','2027-01-02 06:04:14.504405',0,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C64656C697665726564,'2027-01-02 06:04:14.529063');
CREATE TABLE `outbox_events` (
  `seq` bigint(20) NOT NULL AUTO_INCREMENT,
  `id` varchar(36) CHARACTER SET ascii COLLATE ascii_general_ci NOT NULL DEFAULT uuid(),
  `aggregate_type` varchar(128) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL DEFAULT '',
  `aggregate_id` varchar(512) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL DEFAULT '',
  `event_type` varchar(255) NOT NULL,
  `topic` varchar(255) NOT NULL DEFAULT '',
  `content_type` varchar(255) NOT NULL DEFAULT 'application/json',
  `occurred_at` datetime(6) NOT NULL DEFAULT utc_timestamp(6),
  `created_at` datetime(6) NOT NULL DEFAULT utc_timestamp(6),
  `deliver_at` datetime(6) DEFAULT NULL,
  `unordered` tinyint(1) NOT NULL DEFAULT 0,
  `replayed` tinyint(1) NOT NULL DEFAULT 0,
  `metadata` mediumtext DEFAULT NULL,
  `payload` longblob NOT NULL,
  `key_hash` int(10) unsigned GENERATED ALWAYS AS (if(octet_length(`aggregate_type`) + octet_length(`aggregate_id`) = 0,crc32(`id`),crc32(concat(`aggregate_type`,'/',`aggregate_id`)))) STORED,
  `size` int(10) unsigned GENERATED ALWAYS AS (octet_length(`payload`) + coalesce(octet_length(`metadata`),0)) STORED,
  PRIMARY KEY (`seq`)
) ENGINE=InnoDB AUTO_INCREMENT=11 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox_events` (`seq`, `id`, `aggregate_type`, `aggregate_id`, `event_type`, `topic`, `content_type`, `occurred_at`, `created_at`, `deliver_at`, `unordered`, `replayed`, `metadata`, `payload`) VALUES (7,'018f3a5e-7c1d-7b2a-9f00-000000000006','orders','Größe 🦆','pending','shop','application/octet-stream','2027-01-02 03:04:05.000006','2027-01-02 06:04:14.541619',NULL,0,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C70656E64696E67);
INSERT INTO `outbox_events` (`seq`, `id`, `aggregate_type`, `aggregate_id`, `event_type`, `topic`, `content_type`, `occurred_at`, `created_at`, `deliver_at`, `unordered`, `replayed`, `metadata`, `payload`) VALUES (8,'018f3a5e-7c1d-7b2a-9f00-000000000007','orders','b ','pending','shop','application/octet-stream','2027-01-02 03:04:05.000007','2027-01-02 06:04:14.541619',NULL,0,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C70656E64696E67);
INSERT INTO `outbox_events` (`seq`, `id`, `aggregate_type`, `aggregate_id`, `event_type`, `topic`, `content_type`, `occurred_at`, `created_at`, `deliver_at`, `unordered`, `replayed`, `metadata`, `payload`) VALUES (9,'018f3a5e-7c1d-7b2a-9f00-000000000008','orders','b','pending','shop','application/octet-stream','2027-01-02 03:04:05.000008','2027-01-02 06:04:14.541619',NULL,0,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C70656E64696E67);
INSERT INTO `outbox_events` (`seq`, `id`, `aggregate_type`, `aggregate_id`, `event_type`, `topic`, `content_type`, `occurred_at`, `created_at`, `deliver_at`, `unordered`, `replayed`, `metadata`, `payload`) VALUES (10,'018f3a5e-7c1d-7b2a-9f00-000000000009','','','pending','shop','application/octet-stream','2027-01-02 03:04:05.000009','2027-01-02 06:04:14.541619',NULL,0,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C70656E64696E67);
CREATE TABLE `outbox_forwarders` (
  `id` varbinary(255) NOT NULL,
  `expires_at` datetime(6) NOT NULL,
  `cut_off` tinyint(1) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox_forwarders` VALUES (0x6F6C642D666F72776172646572,'2027-01-02 03:04:05.000000',1);
CREATE TABLE `outbox_inbox` (
  `handler` varbinary(255) NOT NULL,
  `message_id` varbinary(255) NOT NULL,
  `processed_at` bigint(20) NOT NULL,
  PRIMARY KEY (`handler`,`message_id`),
  KEY `by_processed_at` (`processed_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox_inbox` VALUES (0x626F6F6B73,0x30313866336135652D376331642D376232612D396630302D303030303030303030303030,1798869854543403);
CREATE TABLE `outbox_migrations` (
  `version` int(11) NOT NULL,
  `oldest_reader` int(11) NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `outbox_migrations` VALUES (1,1);
INSERT INTO `outbox_migrations` VALUES (2,1);
CREATE TABLE `outbox_parked` (
  `seq` bigint(20) NOT NULL,
  `key_hash` int(10) unsigned NOT NULL,
  `size` int(10) unsigned NOT NULL,
  `id` char(36) CHARACTER SET ascii COLLATE ascii_general_ci NOT NULL,
  `aggregate_type` varbinary(512) NOT NULL,
  `aggregate_id` varbinary(2048) NOT NULL,
  `event_type` varchar(255) NOT NULL,
  `topic` varchar(255) NOT NULL,
  `content_type` varchar(255) NOT NULL,
  `occurred_at` datetime(6) NOT NULL,
  `created_at` datetime(6) NOT NULL,
  `unordered` tinyint(1) NOT NULL,
  `replayed` tinyint(1) NOT NULL,
  `metadata` mediumtext DEFAULT NULL,
  `payload` longblob NOT NULL,
  `state` varbinary(16) NOT NULL,
  `place` tinyint(4) NOT NULL,
  `attempts` int(11) NOT NULL,
  `strikes` int(11) NOT NULL,
  `last_error` blob NOT NULL,
  `due_at` datetime(6) DEFAULT NULL,
  `retry_queue` varbinary(1021) GENERATED ALWAYS AS (if(`due_at` <=> NULL,NULL,concat(if(`attempts` = 0,X'30',X'31'),if(octet_length(`topic`) > 0,cast(`topic` as char charset binary),if(octet_length(`aggregate_type`) > 0,`aggregate_type`,cast(`event_type` as char charset binary)))))) STORED,
  PRIMARY KEY (`seq`),
  KEY `by_key` (`aggregate_id`,`aggregate_type`,`place`,`seq`),
  KEY `by_state` (`state`,`seq`),
  KEY `by_due_at` (`due_at`),
  KEY `by_id` (`id`),
  KEY `by_queue` (`retry_queue`,`due_at`,`key_hash`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox_parked` (`seq`, `key_hash`, `size`, `id`, `aggregate_type`, `aggregate_id`, `event_type`, `topic`, `content_type`, `occurred_at`, `created_at`, `unordered`, `replayed`, `metadata`, `payload`, `state`, `place`, `attempts`, `strikes`, `last_error`, `due_at`) VALUES (2,1664476001,25,'018f3a5e-7c1d-7b2a-9f00-000000000001',0x6F7264657273,0x4772C3B6C39F6520F09FA686,'held','shop','application/octet-stream','2027-01-02 03:04:05.000001','2027-01-02 06:04:14.504405',0,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C68656C64,0x68656C64,0,0,0,0x6E6F74207472696564207965743A2069747320746F70696320697320736C6F77,'2027-01-02 06:04:14.611181');
INSERT INTO `outbox_parked` (`seq`, `key_hash`, `size`, `id`, `aggregate_type`, `aggregate_id`, `event_type`, `topic`, `content_type`, `occurred_at`, `created_at`, `unordered`, `replayed`, `metadata`, `payload`, `state`, `place`, `attempts`, `strikes`, `last_error`, `due_at`) VALUES (3,1664476001,28,'018f3a5e-7c1d-7b2a-9f00-000000000002',0x6F7264657273,0x4772C3B6C39F6520F09FA686,'waiting','shop','application/octet-stream','2027-01-02 03:04:05.000002','2027-01-02 06:04:14.504405',0,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C77616974696E67,0x77616974696E67,1,0,0,_binary '',NULL);
INSERT INTO `outbox_parked` (`seq`, `key_hash`, `size`, `id`, `aggregate_type`, `aggregate_id`, `event_type`, `topic`, `content_type`, `occurred_at`, `created_at`, `unordered`, `replayed`, `metadata`, `payload`, `state`, `place`, `attempts`, `strikes`, `last_error`, `due_at`) VALUES (4,155889348,25,'018f3a5e-7c1d-7b2a-9f00-000000000003',0x6F7264657273,0x6220,'dead','shop','application/octet-stream','2027-01-02 03:04:05.000003','2027-01-02 06:04:14.504405',0,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C64656164,0x64656164,0,1,1,0x7265667573656420F09F9AAB,NULL);
INSERT INTO `outbox_parked` (`seq`, `key_hash`, `size`, `id`, `aggregate_type`, `aggregate_id`, `event_type`, `topic`, `content_type`, `occurred_at`, `created_at`, `unordered`, `replayed`, `metadata`, `payload`, `state`, `place`, `attempts`, `strikes`, `last_error`, `due_at`) VALUES (5,155889348,28,'018f3a5e-7c1d-7b2a-9f00-000000000004',0x6F7264657273,0x6220,'waiting','shop','application/octet-stream','2027-01-02 03:04:05.000004','2027-01-02 06:04:14.504405',0,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C77616974696E67,0x77616974696E67,1,0,0,_binary '',NULL);
INSERT INTO `outbox_parked` (`seq`, `key_hash`, `size`, `id`, `aggregate_type`, `aggregate_id`, `event_type`, `topic`, `content_type`, `occurred_at`, `created_at`, `unordered`, `replayed`, `metadata`, `payload`, `state`, `place`, `attempts`, `strikes`, `last_error`, `due_at`) VALUES (6,2224009116,28,'018f3a5e-7c1d-7b2a-9f00-000000000005',0x6F7264657273,0x63,'delayed','shop','application/octet-stream','2027-01-02 03:04:05.000005','2027-01-02 06:04:14.504405',1,0,'{\"tenant\":\"é\\\"\"}',0x00FF275C64656C61796564,0x64656C61796564,2,0,0,_binary '','2027-01-02 06:04:17.504405');
CREATE TABLE `outbox_partitions` (
  `id` int(11) NOT NULL,
  `owner` varbinary(255) NOT NULL DEFAULT '',
  `token` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox_partitions` VALUES (0,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (1,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (2,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (3,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (4,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (5,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (6,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (7,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (8,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (9,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (10,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (11,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (12,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (13,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (14,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (15,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (16,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (17,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (18,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (19,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (20,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (21,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (22,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (23,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (24,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (25,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (26,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (27,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (28,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (29,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (30,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (31,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (32,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (33,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (34,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (35,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (36,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (37,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (38,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (39,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (40,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (41,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (42,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (43,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (44,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (45,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (46,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (47,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (48,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (49,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (50,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (51,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (52,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (53,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (54,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (55,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (56,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (57,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (58,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (59,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (60,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (61,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (62,0x73686F702D6637743568697864346A,1);
INSERT INTO `outbox_partitions` VALUES (63,0x73686F702D6637743568697864346A,1);
