# A role for each function. None may launch or terminate: that takes a session of a launch role.
Parameters:
  AllowedRoles:
    Type: CommaDelimitedList
    Default: ${param:allowedRoles}

Conditions:
  HasAllowedRoles: !Not [!Equals [!Join ["", !Ref AllowedRoles], ""]]

Resources:
  ScheduleRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: scheduler.amazonaws.com }
            Action: sts:AssumeRole
            Condition:
              StringEquals: { aws:SourceAccount: !Ref AWS::AccountId }
      Policies:
        - PolicyName: schedule
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - &startRuns
                Effect: Allow
                Action: lambda:InvokeFunction
                Resource: ${self:provider.environment.DASK_AUTOSCALER_RECONCILE_FUNCTION_ARN}

  PolicyRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${DeploymentName}-policy
      AssumeRolePolicyDocument: &lambda
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: policy
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt PolicyLogGroup.Arn
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: !Split &launchRoles
                  - ","
                  - !If
                    - HasAllowedRoles
                    - !Join [",", [!GetAtt LaunchRole.Arn, !Join [",", !Ref AllowedRoles]]]
                    - !GetAtt LaunchRole.Arn
                Condition:
                  StringLike: { sts:RoleSessionName: dask-autoscaler.policy }
              - Effect: Allow
                Action:
                  [
                    dynamodb:GetItem,
                    dynamodb:Query,
                    dynamodb:PutItem,
                    dynamodb:UpdateItem,
                    dynamodb:DeleteItem,
                  ]
                Resource: !Sub &table
                  - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${Name}
                  - Name: !If [MakesTable, !Ref Table, !Ref KeptTable]
              - Effect: Allow
                Action: scheduler:CreateSchedule
                Resource: !Sub &schedules arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${ScheduleGroup}/*
              - &passScheduleRole
                Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt ScheduleRole.Arn
                Condition:
                  StringEquals: { iam:PassedToService: scheduler.amazonaws.com }
              - *startRuns
              - Effect: Allow
                Action: lambda:GetAccountSettings
                Resource: "*"
              # Without ListBucket, S3 would answer 403 for an object that is not there.
              - &useEnvironments
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:ListBucket]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${EnvironmentBucket}
                  - !Sub arn:${AWS::Partition}:s3:::${EnvironmentBucket}/*

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${DeploymentName}-reconcile
      AssumeRolePolicyDocument: *lambda
      Policies:
        - PolicyName: reconcile
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReconcileLogGroup.Arn
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: *launchRoles
                Condition:
                  StringLike: { sts:RoleSessionName: dask-autoscaler-* }
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:Query
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:BatchWriteItem
                Resource: *table
              - Effect: Allow
                Action: [scheduler:DeleteSchedule, scheduler:GetSchedule]
                Resource: *schedules
              # Lambda needs these to attach the function to the VPC. The function's code is denied them.
              - Effect: Allow
                Action:
                  - ec2:CreateNetworkInterface
                  - ec2:DeleteNetworkInterface
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribeSubnets
                  - ec2:AssignPrivateIpAddresses
                  - ec2:UnassignPrivateIpAddresses
                Resource: "*"
              - Effect: Deny
                Action: ec2:*
                Resource: "*"
                Condition:
                  ArnEquals:
                    lambda:SourceFunctionArn: ${self:provider.environment.DASK_AUTOSCALER_RECONCILE_FUNCTION_ARN}

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${DeploymentName}-sweep
      AssumeRolePolicyDocument: *lambda
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweepLogGroup.Arn
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: *launchRoles
                Condition:
                  StringLike: { sts:RoleSessionName: dask-autoscaler.sweep }
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:BatchWriteItem]
                Resource: *table
              - Effect: Allow
                Action: [scheduler:CreateSchedule, scheduler:DeleteSchedule]
                Resource: *schedules
              - Effect: Allow
                Action: scheduler:ListSchedules
                Resource: "*"
              - *passScheduleRole
              - *startRuns
              - *useEnvironments

  InterruptionRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${DeploymentName}-notices
      AssumeRolePolicyDocument: *lambda
      Policies:
        - PolicyName: interruption
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt InterruptionLogGroup.Arn
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: *launchRoles
                Condition:
                  StringLike: { sts:RoleSessionName: dask-autoscaler.interruption }
              - Effect: Allow
                Action: dynamodb:Query
                Resource: *table
                Condition:
                  ForAllValues:StringEquals: { dynamodb:LeadingKeys: ["note#places"] }
              # Not the partition that holds the policies.
              - Effect: Allow
                Action: dynamodb:UpdateItem
                Resource: *table
                Condition:
                  ForAllValues:StringLike: { dynamodb:LeadingKeys: ["cluster#*"] }
              - *startRuns

  GuardRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${DeploymentName}-guard
      AssumeRolePolicyDocument: *lambda
      Policies:
        - PolicyName: guard
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt GuardLogGroup.Arn
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: *launchRoles
                Condition:
                  StringLike: { sts:RoleSessionName: dask-autoscaler.guard }
              - Effect: Allow
                Action: dynamodb:Query
                Resource: *table
