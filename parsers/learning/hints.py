"""Known words. They weigh for or against what a log's structure shows, and decide alone only where it is too short."""

import re

STEP = re.compile(r"(?:^|_|global|train)(?:steps?|iters?|iteration|itr|it|updates?|(?:mini)?batch(?:_idx)?)$")
AMOUNT = re.compile(r"(?i)token|byte|\breq")
EPOCH = re.compile(r"(?<![a-z])(?:epoch|ep|fold|trial)s?$")
LOSS = re.compile(r"(?<!val_)(?<!eval_)loss|\bnll|\bppl|perplexity|reward")
TRAINING = re.compile(r"train|epoch|step|iter")
EVALUATION = re.compile(
    r"(?<![a-z])(?:val|valid|validat\w+|eval\w*|test(?:ing)?|sanity|predict\w*|infer\w*|generat\w+)(?![a-z])"
)
# Settings and chores that name a step.
TALK = re.compile(
    r"error|warning|namespace\(|config|skipping|loading|loaded|sav(?:ing|ed)|checkpoint|resum|ptimization steps"
    r"|(?:max|total|warmup|logging|save|eval|accumulation|micro|per|every|start)"
    r"[_ ](?:[a-z]+_)?(?:steps?|iter|epoch|batch)"
)
CHORE = re.compile(
    r"(?<![a-z])(?:(?:down|up)?load\w*|fetch\w*|tokeni[sz]\w*|map|filter|extract\w*|resolving|shard|layer|block|param\w*|file|chunk"
    r"|part|module|bucket|retry\w*|attempt|try|document|row|example|record|pid|port|sav\w+|writ\w+|cach\w+|compil\w+)s?(?![a-z])"
)
MONITOR = re.compile(r"heartbeat|monitor|watchdog|uptime|alive|waiting|\butil|gpustat|\btemp|\bpower|\brss\b|\bcpu\b")
SCHEDULE = re.compile(r"lr|rate|momentum|wd|decay|warmup")
PROCESS = re.compile(r"rank|worker|proc|task|gpu|replica|peer|member|device")
DURATION = re.compile(r"time$|^(?:time|t|dt)(?:[_/]|$)|^data$|latency|duration")
RUNNING_TOTAL = re.compile(r"^(?:eta|elapsed|uptime|remaining|wall|left|ts)$|(?:total|train|elapsed|wall|run)[_ ]?time")
WAITING = re.compile(
    r"(?<!data.)(?<!loader.)(?<!io.)wait(?!.(?:data|io))|comm(?!p)|reduce|gather|sync|barrier|idle|nccl|bubble"
)
SIZE = re.compile(r"(?:batch.?size|\bg?bsz?|seq(?:uence)?.?len(?:gth)?)\W*$")
STAGE = re.compile(r"stage|\bpp(?:_rank)?\b")
